"""The daemon as E2B hosts it: a token, a metadata service, and every log record exported."""

import time

from support.waiting import wait_until

from ..results import Row
from ..rig import Rig
from .filesystem import STAT_CONNECTIONS, stat_home
from .processes import start_true, type_keys

BASELINE = "under -isnotfc"


def _with_its_records(rig, work, calls):
    """Does the work, and waits until the collector has its records: at least one for each call."""
    counts = [rig.records_collected()]
    result = work(rig)

    def has_all():
        time.sleep(0.01)
        counts.append(rig.records_collected())
        return counts[-1] == counts[-2] and counts[-1] >= counts[0] + calls

    wait_until(has_all, f"{calls} log records")
    return result


def _cpu_for_each(rig, work, calls):
    before = rig.daemon.cpu_seconds()
    work(rig)
    return (rig.daemon.cpu_seconds() - before) / calls


def hosted(runner):
    batches, starts, keys = runner.repeats(500), runner.repeats(300), runner.repeats(2000)
    ours = runner.only_ours()
    with Rig("envd", ours.rigs[0].binary, is_hosted=True) as host, host.fresh() as plain:
        ours.rigs = [host]

        def compare_cpu(name, work, calls, most):
            def exported(rig):
                _with_its_records(rig, work, calls)

            ours.measure(
                Row(f"{name} as hosted, CPU for each", "seconds", at_most=most, baseline=BASELINE),
                lambda rig: _cpu_for_each(rig, exported, calls),
                lambda _: _cpu_for_each(plain, work, calls),
            )

        compare_cpu("Stat", lambda rig: stat_home(rig, batches), batches * STAT_CONNECTIONS, 1.5)
        compare_cpu("Start", lambda rig: start_true(rig, starts), starts, 1.3)
        ours.measure(
            Row("Terminal echo as hosted", "seconds", at_most=1.3, baseline=BASELINE),
            lambda rig: _with_its_records(rig, lambda rig: type_keys(rig, keys), keys),
            lambda _: type_keys(plain, keys),
            operations=keys,
        )
