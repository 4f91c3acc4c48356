"""The groups of methods, such as `client.images`, as coroutines."""

import libsandbox

from .._history import Reviewed as BlockingReviewed
from ._threads import mirror


class Group:
    def __init__(self, sync: object) -> None:
        self.sync = sync


class Agents(Group):
    install = mirror(libsandbox.Agents.install)
    list = mirror(libsandbox.Agents.list)


class Audit(Group):
    records = mirror(libsandbox.Audit.records)
    verify = mirror(libsandbox.Audit.verify)
    summary = mirror(libsandbox.Audit.summary)


class Files(Group):
    read_bytes = mirror(libsandbox.Files.read_bytes)
    read_text = mirror(libsandbox.Files.read_text)
    write_bytes = mirror(libsandbox.Files.write_bytes)
    write_text = mirror(libsandbox.Files.write_text)


class Images(Group):
    list = mirror(libsandbox.Images.list)
    pull = mirror(libsandbox.Images.pull)
    push = mirror(libsandbox.Images.push)
    load = mirror(libsandbox.Images.load)
    remove = mirror(libsandbox.Images.remove)
    prune = mirror(libsandbox.Images.prune)
    disk_usage = mirror(libsandbox.Images.disk_usage)


class KitTools(Group):
    inspect = mirror(libsandbox.KitTools.inspect)
    resolve = mirror(libsandbox.KitTools.resolve)
    grants = mirror(libsandbox.KitTools.grants)
    diff = mirror(libsandbox.KitTools.diff)
    build = mirror(libsandbox.KitTools.build)
    remove_builder = mirror(libsandbox.KitTools.remove_builder)


class Mcp(Group):
    add = mirror(libsandbox.Mcp.add)
    remove = mirror(libsandbox.Mcp.remove)
    list = mirror(libsandbox.Mcp.list)


class Network(Group):
    allow = mirror(libsandbox.Network.allow)
    deny = mirror(libsandbox.Network.deny)
    remove = mirror(libsandbox.Network.remove)
    remove_by_id = mirror(libsandbox.Network.remove_by_id)
    set_preset = mirror(libsandbox.Network.set_preset)
    reset = mirror(libsandbox.Network.reset)
    rules = mirror(libsandbox.Network.rules)
    check = mirror(libsandbox.Network.check)
    approvals = mirror(libsandbox.Network.approvals)
    answer = mirror(libsandbox.Network.answer)


class Pool(Group):
    start = mirror(libsandbox.Pool.start)
    status = mirror(libsandbox.Pool.status)
    stop = mirror(libsandbox.Pool.stop)


class Ports(Group):
    publish = mirror(libsandbox.Ports.publish)
    unpublish = mirror(libsandbox.Ports.unpublish)
    list = mirror(libsandbox.Ports.list)


class Reviewed:
    changes = mirror(BlockingReviewed.changes)
    history = mirror(BlockingReviewed.history)
    undo = mirror(BlockingReviewed.undo)
    redo = mirror(BlockingReviewed.redo)
    apply = mirror(BlockingReviewed.apply)
    discard = mirror(BlockingReviewed.discard)


class Secrets(Group):
    set = mirror(libsandbox.Secrets.set)
    set_custom = mirror(libsandbox.Secrets.set_custom)
    import_env = mirror(libsandbox.Secrets.import_env)
    remove = mirror(libsandbox.Secrets.remove)
    list = mirror(libsandbox.Secrets.list)
    services = mirror(libsandbox.Secrets.services)


class Skills(Group):
    add = mirror(libsandbox.Skills.add)
    remove = mirror(libsandbox.Skills.remove)
    list = mirror(libsandbox.Skills.list)


class Snapshots(Group):
    save = mirror(libsandbox.Snapshots.save)
    restore = mirror(libsandbox.Snapshots.restore)
    restore_workspace = mirror(libsandbox.Snapshots.restore_workspace)
    remove = mirror(libsandbox.Snapshots.remove)
    list = mirror(libsandbox.Snapshots.list)


class Volumes(Group):
    list = mirror(libsandbox.Volumes.list)
    remove = mirror(libsandbox.Volumes.remove)


class Workspace(Group, Reviewed):
    """Made by Client.workspace()."""
