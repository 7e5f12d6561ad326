"""The doctors' queue in SimPy, with a process for each shift: the reference for the tests and the benchmark."""

import numpy as np
import simpy


def simpy_start_times(patients, duties):
    """As `carecast.staffing.queue.start_times`. A store serves in turn, so the longest idle goes first."""
    period, end = duties.period_hours * 60, (patients.hours + 48) * 60
    env = simpy.Environment()
    waiting = simpy.PriorityStore(env)
    started = np.full(len(patients.arrived), np.inf)
    arrived, needed = patients.arrived.tolist(), patients.needed.tolist()

    def door():
        # Patients are numbered by priority and then by arrival, which is the order in which to call them.
        for patient in np.argsort(patients.arrived, kind="stable").tolist():
            yield env.timeout(max(arrived[patient] - env.now, 0))
            waiting.put(patient)

    def doctor(last_call):
        over = env.timeout(last_call - env.now)
        while env.now < last_call:
            with waiting.get() as call:
                yield call | over
                if not call.triggered:
                    return
            started[call.value] = env.now
            yield env.timeout(needed[call.value])

    def rota():
        for offset in range(-period, end, period):
            for start, last_call in zip(duties.start.tolist(), duties.last_call.tolist(), strict=True):
                yield env.timeout(max(start + offset - env.now, 0))
                if last_call + offset > env.now:
                    env.process(doctor(last_call + offset))

    env.process(rota())
    env.process(door())
    env.run(until=end)
    return started
