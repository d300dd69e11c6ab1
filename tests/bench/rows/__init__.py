"""The rows, under the names that ROWS= takes, in the order in which they run."""

from . import downloads, filesystem, footprint, growth, hosted, local, ports, processes, uploads

GROUPS = {
    "size": footprint.size,
    "idle": footprint.idle,
    "pages": footprint.pages,
    "startup": footprint.startup,
    "start": processes.start,
    "start-full": processes.start_when_full,
    "exec": processes.client_exec,
    "output": processes.output,
    "echo": processes.echo,
    "sleepers": processes.sleepers,
    "stat": filesystem.stat,
    "hosted": hosted.hosted,
    "list": filesystem.list_dir,
    "watch": filesystem.watch,
    "upload": uploads.large_file,
    "small-file": uploads.one_small_file,
    "small-files": uploads.small_files,
    "tar": uploads.tar,
    "download": downloads.large_file,
    "gzip": downloads.text,
    "listen": ports.listen,
    "forward": ports.forward,
    "after": footprint.after,
    "growth": growth.growth,
    "local": local.sandboxes,
}
