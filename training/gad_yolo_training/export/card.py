"""The model card that a version starts with."""

from tabulate import tabulate

from gad_yolo.core.manifest import Manifest


def model_card(name: str, version: int, manifest: Manifest) -> str:
    architecture = manifest.architecture
    rows = [
        {"precision": precision, "file": variant.file, **(variant.accuracy or {})}
        for precision, variant in manifest.variants.items()
    ]
    return f"""# {name}, version {version}

Size `{architecture.size}`, modules `{architecture.modules}`, activation \
`{architecture.activation}`, at {manifest.preprocessing.size} px.

- Classes: {", ".join(manifest.classes)}
- Default confidence: {manifest.confidence:g}
- Default precision on a CPU: {manifest.cpu_precision}
- Origin: {manifest.origin}
- Licence: {manifest.licence}

{tabulate(rows, "keys", "github", missingval="-")}

`known-answer.npz` holds one real frame. Mind that when you share this folder.
"""
