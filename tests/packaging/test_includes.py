"""The check of the layers, which make lint runs."""

import subprocess

import pytest

from support import paths


def check(tree, includes):
    for name, included in includes.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(f'#include "{included}"\n')
    script = paths.REPOSITORY / "scripts/lint/includes"
    return subprocess.run([script, tree], capture_output=True, text=True, check=False)


def test_includes_may_point_down(tmp_path):
    assert check(tmp_path, {"rpc/a.h": "base/b.h", "base/b.h": "generated.h"}).returncode == 0


@pytest.mark.parametrize(
    ("includes", "complaint"),
    [
        ({"base/a.h": "rpc/b.h", "rpc/b.h": "x.h"}, "base/ may not include rpc/b.h"),
        ({"ports/a.h": "process/b.h", "process/b.h": "x.h"}, "ports/ may not include process/b.h"),
        ({"host/a/a.h": "host/b/b.h", "host/b/b.h": "host/a/a.h"}, "folders include each other"),
        ({"base/a.h": "../rpc/b.h"}, "not named from the top"),
        ({"misc/a.h": "x.h"}, "misc/ is in no layer"),
    ],
)
def test_a_wrong_include_is_named(tmp_path, includes, complaint):
    result = check(tmp_path, includes)
    assert result.returncode == 1
    assert complaint in result.stderr
