"""An XML label file whose elements know their lines."""

import re
from pathlib import Path

from lxml import etree
from lxml.etree import _Element as Element

from gad_yolo_training.data.sample import BadDataset


def read_xml(path: Path) -> Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    # A parser refuses blank lines before the declaration. They go after it, to keep line numbers.
    data = re.sub(rb"\A(\s+)(<\?xml[^>]*>)", rb"\2\1", data)
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise BadDataset(f"{path}, line {error.lineno}: not valid XML: {error.msg}") from None


def place(path: Path, element: Element) -> str:
    return f"{path}, line {element.sourceline}"
