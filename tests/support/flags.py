"""The guard on the command line of every daemon that runs in a sandbox."""

import ipaddress
import re


def _values(flags, name):
    """Every value given to a flag, in either spelling."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        if match := re.fullmatch(f"--?{name}(?:=(.*))?", flag, re.DOTALL):
            yield following if match[1] is None else match[1]


def _is_loopback(address):
    try:
        return ipaddress.ip_address(address.rpartition(":")[0].strip("[]")).is_loopback
    except ValueError:
        return False


def confined_flags(flags):
    """Puts first the flags that keep the daemon from cgroups and from a real metadata service."""
    for flag in flags:
        if re.match("--?(isnotfc|no-cgroups)=(?!(1|t|T|true|TRUE|True)$)", flag):
            raise ValueError(f"{flag} would let the daemon out of the sandbox")
    mocks = list(_values(flags, "mmds-addr"))
    for address in mocks:
        if not _is_loopback(address):
            raise ValueError(f"-mmds-addr must name a mock on loopback, not '{address}'")
    return ["-no-cgroups", f"-mmds-addr={mocks[-1]}" if mocks else "-isnotfc", *flags]
