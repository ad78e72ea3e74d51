"""Drawing the report of a run or a study again, from what its folder holds."""

from pathlib import Path

from glossax.messages import UserError
from glossax.report.pages import adapt_page, run_page
from glossax.report.render import page
from glossax.storage import files
from glossax.studies import running
from glossax.train.folder.run_folder import RunFolder


def report(workdir: str) -> Path:
    run = RunFolder(files.local_path(workdir))
    if (record := run.read_any_record()) is None and not run.is_adaptation:
        raise UserError(f"{workdir} is not the folder of a run or a study")
    page.check_replaceable(run.path)
    if record is None:
        page.write(adapt_page.build(run.path), run.path)
    elif "study" in record:
        running.report(run.path)
    else:
        page.write(run_page.build(run.path, files.read_json(run.results) if run.has_finished else None), run.path)
    return run.report
