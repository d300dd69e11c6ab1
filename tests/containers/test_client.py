"""The client, and both ends of a tar, where there is no openat2 and no O_TMPFILE."""

import contextlib

from containers.runtime import Container, Setup

SCRIPT = """set -e
until /envd health 2>/dev/null; do sleep 0.05; done
mkdir -p /tmp/tree/d; cd /tmp/tree; seq 200000 >d/large
ln d/large twin; ln -s d link; chmod 750 twin
for round in new again; do /envd cp . :/tmp/in; /envd cp :/tmp/in/. /tmp/out; done
diff -r --no-dereference . /tmp/out
echo input | /envd exec -- sh -c 'cat; find /tmp/out/twin -printf "%m %n\\n"'
mkdir /tmp/links; ln -s /etc/passwd /tmp/links/l; touch -h -d @5 /tmp/links/l
/envd cp -u user /tmp/links :/tmp/theirs; find /etc/passwd -user root -newer /tmp/links/l
mkdir /tmp/trap; ln -s /app /tmp/trap/d
/envd cp . :/tmp/trap 2>&1 || find /app -mindepth 1
"""


def test_under_gvisor_copies_work_and_follow_no_link():
    with contextlib.closing(Container("runsc", Setup())) as container:
        assert container.sh(SCRIPT).splitlines() == [
            "input",
            "750 2",
            "/etc/passwd",
            "envd: cannot unpack 'd/': a symbolic link is in the way, and none is followed",
        ]
