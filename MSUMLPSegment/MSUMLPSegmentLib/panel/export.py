"""The Measure section's export row."""

from collections.abc import Callable

from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.files import refuse_overwriting, safe_name, write_csv
from msumlp.worker import messages
from msumlp.worker.voxels import GridRef
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.section import Section, require_present
from MSUMLPSegmentLib.scene import edits, export, results, segments, volumes


class ExportControls:
    def __init__(self, section: Section, csv_rows: Callable[[], list[list[object]]]) -> None:
        self.section, self.csv_rows = section, csv_rows
        self.kinds = {
            ".seg.nrrd": _("Slicer segmentation"),
            ".nii.gz": _("NIfTI label map"),
            ".dcm": _("DICOM SEG"),
            ".stl": _("STL surfaces"),
            ".csv": _("CSV of measurements"),
        }
        self.kind, self.save = widgets.combo_box(), section.button(_("Export…"), self._export)
        widgets.set_items(self.kind, self.kinds)
        self.row = widgets.row(self.kind, self.save)

    def _export(self) -> None:
        bench, status, ending = self.section.bench, self.section.status, self.kind.currentData
        node = bench.output
        volume = results.source_of(node) or bench.volume
        if not segments.ids_of(node):
            raise MsumlpError(_("There are no segments to export."))
        sources = volumes.dicom_files(volume) if ending == ".dcm" else volumes.stored_files(volume)
        if ending == ".dcm" and not sources:
            raise MsumlpError(_("DICOM SEG refers to its source images. Load the scan through the DICOM module."))
        if not (path := self.section.ask_where_to_save(safe_name(node.GetName()), self.kinds[ending], ending)):
            return
        refuse_overwriting(path, sources)

        def request() -> messages.ExportLabels:
            require_present(node, volume)
            refs, grid = bench.jobs.client.exchange.put_segments(export.on_scan(node, volume)), volumes.own_grid(volume)
            model = results.origin_of(node).model or None
            return messages.ExportLabels(
                str(path), refs, GridRef.of(grid), list(map(str, sources)), model, edits.holds_users_work(node)
            )

        def done(written: object) -> None:
            status.tell(_("Wrote {path}").format(path=written))

        if ending == ".csv":
            write_csv(path, self.csv_rows())
            done(path)
        elif ending == ".stl":
            done(", ".join(map(str, export.write_surfaces(node, path))) or _("nothing: the segments are empty"))
        else:
            bench.jobs.run(Job(status, request, lambda answer: done(answer.text)))
