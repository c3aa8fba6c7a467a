"""The names by which people and tools call their columns.

A pattern must fit a whole name, in lower case and without its spaces, underscores, hyphens and dots.
"""

# These mark a header row too, and so are spelled out.
BAG_NAMES = ("bag", "bag_id", "bag_name")
LABEL_NAMES = ("label", "labels", "class", "bag_label")
SMILES_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles")
SPLIT_NAMES = ("split", "set", "subset", "partition")
ID_NAMES = (*BAG_NAMES, "id", "file", "filename", "image", "image_id", "slide", "slide_id", "document")
BAGS, LABELS, SMILES = ("|".join(names).replace("_", "") for names in (BAG_NAMES, LABEL_NAMES, SMILES_NAMES))

NUMBERED_LABELS = r"(label|class|tag)\d+"
SPLITS, FOLDS = "|".join(SPLIT_NAMES), r"(fold|split)\d+"
PERHAPS_SPLITS = r"dataset"
INSTANCES = r"instance|(instance|inst|tile|patch)(id|name|number|no|index|idx)"
INSTANCE_LABELS = r"(instance|inst|tile|patch)(label|class)"
POSITIONS = r"(coords?|tile|patch|centroid|center|pos|inner|locationcenter)?[xy](pos|centroid|[u\u03bc]m|px)?"

# Ids.
_ID = r"(ids?|no|nr|num|number|name|code|barcode|uu?id|identifier|index|idx|key|#)"
ROW_NAMES = r"unnamed:\d+"
NUMBERS = (
    r"index|level0|k?fold|(row|slide|image|file|sample|specimen|object|cell|bag)(id|no|nr|num|number|index)"
)
SLIDES = rf"(bag|slide|wsi|image|img|file|document|scan)(submitter)?({_ID}|path|file)?"
SITES = r".*(site|cent(er|re)|hospital|institution|batch|scanner|cohort|source|plate|study).*"
PERHAPS_PATIENTS = r"case|subject|donor|animal|mouse|rat|individual|person"  # "donor" may count bonds
PATIENTS = (
    rf"(bcr|cases|metadata|meta|study|anon|anonymi[sz]ed)?(patient|participant|volunteer|subj|{PERHAPS_PATIENTS})"
    rf"(submitter|unique|study|anon)?{_ID}?|(pat|pt|p|usubj|(cases)?submitter)id|mrn"
)

# Molecules. Of the names, the earlier one wins.
OTHER_SMILES = r"\w*smiles(string)?"
MOLECULES = (
    *("id", "moleculeid", "compoundid", "moleculechemblid", "chemblid", "name", "title"),
    rf"(mol|molecule|compound|cmpd|cpd|drug|ligand|substance|chemical|zinc|drugbank|catalog)(chembl)?{_ID}?",
    r"(pubchem)?[cs]id|cas(no|number|rn)?|identifier|inchikey",
)
RELATIONS, UNITS = r"(relation|qualifier|operator|modifier|prefix)s?", r"units?|uom"  # at the end of a name
LOGARITHMS = r"p([a-z]c\d\d|k[a-z]|chembl|act).*|.*log.*"

# Events, such as OS_STATUS, and their follow-up times, such as OS_MONTHS.
_ENDPOINT = r"(os|[a-z]{1,3}fs|dss|css|pfi|dfi)"
_TIME = r"(time|days?|weeks?|months?|mos?|years?|yrs?|duration)"
EVENTS = (
    rf".*(event|dead|death|died|deceased|alive|vital|mortal|censor|cnsr|cens$|surviv|relaps|recur|progress).*"
    rf"|{_ENDPOINT}(status|ind\w*)?|(fu|surv)?stat(us)?|outcome|e"
)
FOLLOW_UPS = (
    rf".*(surv(?!ivin$)|follow|{_TIME}to(?!birth|diag|initial|coll)|lastcontact).*|tte|{_TIME}{_ENDPOINT}"
    rf"|({_ENDPOINT}|fu|obs\w*|event|death|relapse|recurrence|progression|censor\w*)(in)?{_TIME}+"
)
TIMES = rf"{_TIME}+|{_ENDPOINT}|t"  # a follow-up only beside an event
TIME_TO_SOMETHING = rf"{_TIME}+(to|until)(?P<to>.+)|(?P<of>.+?)(free)?{_TIME}+"
