"""Giving a new file the permissions of the one that it replaces."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_ACL = "system.posix_acl_access"


def copy_permissions(old: Path, new: Path) -> None:
    """The mode, group, owner and access list, as far as this user may set them.

    If the group cannot be kept, the new group and the others get only what both had.
    """
    if sys.platform == "win32":
        return
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode) & 0o777
    with suppress(OSError):  # only to one of the user's own groups
        os.chown(new, -1, status.st_gid)
    if new.stat().st_gid != status.st_gid:
        common = (mode >> 3) & mode & 0o7
        mode = (mode & 0o700) | (common << 3) | common
    if sys.platform == "linux":
        if acl := _acl(old):
            os.setxattr(new, _ACL, acl)
        elif _acl(new):  # inherited from the folder
            os.removexattr(new, _ACL)
    if stat.S_IMODE(new.stat().st_mode) != mode:  # FAT has one mode, and refuses chmod
        new.chmod(mode)
    with suppress(OSError):  # only root may
        os.chown(new, status.st_uid, -1)


def _acl(path: Path) -> bytes | None:
    with suppress(OSError):  # it has none, or the file system has none at all
        return os.getxattr(path, _ACL)
    return None
