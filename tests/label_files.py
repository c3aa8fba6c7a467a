from superbag.readers.label_files import label_file_fields
from superbag.readers.options import ReadOptions


def read_label_file(path, bag_ids):
    """The labels of these bags, and the label names."""
    fields = label_file_fields(list(bag_ids), ReadOptions(label_file=path))
    return fields["y"], fields["label_names"]
