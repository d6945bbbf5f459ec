"""PyTorch's sources: a .pt2 archive or a live ExportedProgram."""

from __future__ import annotations

from stagemap.errors import StagemapError
from stagemap.formats.files import Content
from stagemap.formats.format import Format, Refusal, class_names
from stagemap.formats.reading import Reading
from stagemap.ir.file import File

_EXPORT = "torch.export.save(torch.export.export(model, example_inputs), 'model.pt2')"
_WEIGHTS = f"holds weights but no graph. Load them into your model and run {_EXPORT}."


class PyTorch(Format):
    title = "PyTorch"
    reads = "torch.export's .pt2"
    refused = (
        Refusal(
            rb"\x80[\x02-\x05]",
            "a torch.save checkpoint or another pickle, which holds no graph and is never unpickled here. "
            f"Load it into your model and run {_EXPORT}.",
        ),
        Refusal(rb'.{4}\0{4}\{"', f"a safetensors file, which {_WEIGHTS}"),
        Refusal(rb"GGUF", f"a GGUF file, which {_WEIGHTS}"),
    )

    def read_bytes(self, content: Content) -> Reading | None:
        if not content.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return None
        from stagemap.formats.pytorch import reader

        return Reading(reader.read(content.data, content.file))

    def read_object(self, source: object, file: File) -> Reading | None:
        kinds = class_names(source)
        if "ExportedProgram" in kinds:
            from stagemap.formats.pytorch import reader

            return Reading(reader.from_object(source))
        if "Module" in kinds and hasattr(source, "named_parameters"):
            raise StagemapError(
                f"A {type(source).__name__} module has no graph until it is exported. Pass "
                "torch.export.export(model, example_inputs), or call stagemap.profile(model, example_inputs)."
            )
        return None


FORMAT = PyTorch()
