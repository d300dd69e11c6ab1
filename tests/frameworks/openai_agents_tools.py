"""Calls the sandbox tools of openai-agents as a model would, on its E2B client."""

import asyncio
import io
import json
import re
from pathlib import Path

from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest
from agents.sandbox.capabilities.tools import (
    ExecCommandTool,
    SandboxApplyPatchTool,
    ViewImageTool,
    WriteStdinTool,
)
from agents.tool_context import ToolContext

PATCH = """*** Begin Patch
*** Add File: src/hello.py
+print("hello", 6 * 7)
*** End Patch
"""
PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


async def invoke(tool, text=None, **arguments):
    text = text or json.dumps(arguments)
    context = ToolContext(None, tool_name=tool.name, tool_call_id="call", tool_arguments=text)
    return await tool.on_invoke_tool(context, text)


async def use_tools(session):
    execute, write = ExecCommandTool(session=session), WriteStdinTool(session=session)

    await invoke(SandboxApplyPatchTool(session=session), PATCH)
    answer = await invoke(execute, cmd="python3 hello.py; exit 3", workdir="src")
    assert "hello 42" in answer, answer
    assert "exited with code 3" in answer, answer

    answer = await invoke(execute, cmd="python3 -q", tty=True, yield_time_ms=500)
    terminal = int(re.search(r"session ID (\d+)", answer)[1])
    keys = "print(111 * 9)\n"
    while "999" not in await invoke(write, session_id=terminal, chars=keys, yield_time_ms=500):
        keys = ""
    await session.pty_terminate_all()

    await session.write(Path("dot.png"), io.BytesIO(PNG))
    image = await invoke(ViewImageTool(session=session), path="dot.png")
    assert image.image_url.startswith("data:image/png;base64,iVBORw0KGgo"), image

    archive = await session.persist_workspace()
    await invoke(execute, cmd="rm -r src")
    await session.hydrate_workspace(archive)
    assert (await session.read(Path("src/hello.py"))).read().startswith(b"print(")


async def main():
    manifest = Manifest(root="/home/user/workspace")
    options = E2BSandboxClientOptions(sandbox_type="e2b")
    async with await E2BSandboxClient().create(manifest=manifest, options=options) as session:
        await use_tools(session)


asyncio.run(main())
