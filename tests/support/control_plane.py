"""The control plane of rootfs/boot, in front of the daemon that a test's Client calls."""

from rootfs import control_plane

API_KEY = "e2b_" + "0" * 40

# The 1.x SDKs can reach a local daemon in no other way.
DEBUG_MODE = {"E2B_DEBUG": "true"}


class ControlPlane(control_plane.ControlPlane):
    """As in E2B, the default user is user. The Client learns the token."""

    def __init__(self, client):
        super().__init__(client.url, API_KEY)
        self.client = client

    def initialize(self, **fields):
        self.client.init(accessToken=self.token, defaultUser="user", **fields)
