"""Choose where counting, forecasting and training run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from carecast.errors import InputError, MissingExtraError, Option
from carecast.parallel import cluster


@contextmanager
def use_engine(engine: str | None, master: str | None = None) -> Iterator[None]:
    """Run this thread's calls on `engine`, "local" or "spark". None leaves the one in use.

    Spark starts on this machine unless `master` names a cluster, and stops at the end. If this process has a
    SparkContext already, that is used and left running.
    """
    if engine not in (None, "local", "spark"):
        raise InputError(f'There is no engine "{engine}". Choose local or spark.')
    if master is not None and engine != "spark":
        raise InputError("A master is for the Spark engine. Add ", Option("engine", "spark"), ".")
    with ExitStack() as stack:
        if engine == "spark":
            if find_spec("pyspark") is None:
                raise MissingExtraError("The Spark engine", "spark")
            from carecast.spark.session import connected

            stack.callback(cluster.reset, cluster.set(stack.enter_context(connected(master))))
        elif engine == "local":
            stack.callback(cluster.reset, cluster.set(None))
        yield
