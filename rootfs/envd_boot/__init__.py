"""Sandboxes on one machine, behind E2B's API. docs/local.md is the manual.

Each module uses only those below it:

    command     start-up and shutdown
    routing     where a request on the one port goes
    api         E2B's API, as far as the SDKs and the CLI use it
    sandboxes   the life cycle: create, pause, snapshot, expire, kill
    templates   a baked disk, booted once and saved
    guest       one running machine and its daemon
    store       saved machines, in the state directory
    proxy       HTTP/1.1 and plain TCP, relayed
    framing     where a request or a reply ends
    qemu        QEMU's command line, process and monitor
    options     the command line
    messages    errors for clients, and lines for the user

The first four run on the event loop, with proxy and framing. The rest block, and are called in
threads.
"""
