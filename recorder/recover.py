"""`recover`: saves what a killed process has left in a spool."""

from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.io.job_folder import lock_folder
from weblica.recorder.finish import Destination, output_path, pack
from weblica.recorder.result import RecordResult, summarize
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.growth.merge import merge_spools, save_apart
from weblica.snapshots.growth.spool import GrowthSpool
from weblica.snapshots.library.library import add_to_library


def recover(
    folder: StrPath, output: StrPath | None = None, *, keep_secrets: bool = False, force: bool = False
) -> RecordResult:
    """Saves what a recording had finished when it was killed, or adds the visits that episodes had made."""
    spool = Spool(Path(folder))
    if not spool.exists():
        raise InputError(f"{folder} is not an unfinished recording. Look for a folder whose name ends in .partial.")
    if growth := GrowthSpool.left_in(spool.folder):
        with growth:
            return summarize(_recover_growth(growth, output, force))
    path = output_path(output or str(spool.folder.absolute()).removesuffix(".partial"), "", force)
    with lock_folder(spool.folder):
        manifest = spool.manifest
        warnings = (*manifest.warnings, "The recording was cut short, so it may lack content and rules.")
        spool.save_manifest(manifest.model_copy(update={"warnings": tuple(dict.fromkeys(warnings))}))
        destination = Destination(path, force, manifest.parents)
        packed = destination.free_name()
        pack(spool, packed, keep_secrets)
    remarks: list[str] = []
    saved = destination.move_into_place(packed, remarks.append)
    add_to_library(saved)
    return summarize(saved, remarks=remarks)


def _recover_growth(growth: GrowthSpool, output: StrPath | None, force: bool) -> Path:
    if output is None or Path(output).resolve() == growth.snapshot.resolve():
        return merge_spools(growth.snapshot, [growth])
    path = output_path(output, "", force)
    save_apart(growth, path)
    add_to_library(path)
    return path
