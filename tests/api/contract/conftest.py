"""The answers that E2B's clients depend on: statuses, codes, headers and fields."""

import pytest

from api.contract.expected import MODIFIED

FURNISH = f"""
set -e
cd /home/user
mkdir -p docs/old empty shared
printf hello > docs/note.txt
printf '<html>x</html>' > docs/page
printf x | tee docs/old/stray setuid 'ü "b.bin'
ln -s note.txt docs/link
ln -s old docs/dirlink
ln -s loop loop
mkfifo fifo
chown -hR user:user .
chown 777:778 docs/old/stray
chmod 4755 setuid
chmod 1777 shared
find . -exec touch -h -d {MODIFIED} {{}} +
"""


@pytest.fixture
def user(client, sandbox):
    """A client that calls as `user`, whose home has a file of each kind."""
    sandbox.sh(FURNISH)
    client.user = "user"
    return client
