"""Lets plain code drive the async SDK, so that one scenario serves both of its styles."""

import asyncio
import functools
import inspect
import threading


@functools.cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _call(function, *arguments, **options):
    async def call():
        result = function(*arguments, **options)
        return await result if inspect.isawaitable(result) else result

    return _wrap(asyncio.run_coroutine_threadsafe(call(), _loop()).result())


def _wrap(value):
    """Data stays as it is. What has more to await is wrapped in turn."""
    is_async = type(value).__module__.startswith("e2b.sandbox_async") or hasattr(value, "__aiter__")
    return Blocking(value) if is_async else value


class Blocking:
    """An async object whose methods run on a background loop, and return once they are done.

    Callbacks such as on_stdout run on that loop's thread.
    """

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return functools.partial(_call, value) if inspect.isroutine(value) else _wrap(value)

    def __iter__(self):
        iterator = aiter(self._target)
        while (item := _call(anext, iterator, None)) is not None:
            yield item
