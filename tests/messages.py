"""HL7 messages for tests, of one day at one hospital."""

PATIENT = "PID|1||MRN-550123^^^EAST^MR||Quixote^Alonso||19470929|M|||7 Windmill Lane^^Toboso"


def stamp(clock):
    return clock if len(clock) > 5 else "20250303" + clock.replace(":", "")


def message(trigger, clock, *more, visit="VN-770001", hospital="east", control="X", happened="", **pv1):
    """PV1's fields are given as f2="I", and times as "09:30"."""
    fields = {2: "E", 19: visit} | {int(name[1:]): value for name, value in pv1.items()}
    fields |= {at: stamp(fields[at]) for at in (44, 45) if ":" in fields.get(at, "")}
    family = {"A": "ADT", "S": "SIU", "O": "ORM", "R": "ORU"}[trigger[0]]
    segments = [
        f"MSH|^~\\&|APP|{hospital}|||{stamp(clock)}||{family}^{trigger}|{control}|P|2.5.1",
        f"EVN|{trigger}|{stamp(clock)}||||{happened and stamp(happened)}",
        PATIENT,
        *(["|".join(["PV1", *(fields.get(at, "") for at in range(1, 46))])] if visit else []),
        *more,
    ]
    return "\r".join(segments).encode() + b"\r"


def shuffled(messages, rng, repeats=0.2):
    again = [each for each in messages if rng.random() < repeats]
    mixed = [*messages, *again]
    return [mixed[at] for at in rng.permutation(len(mixed))]
