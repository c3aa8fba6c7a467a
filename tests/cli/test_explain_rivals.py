import re


def test_a_method_with_only_instance_scores_lists_the_bags_own_instances(superbag, table):
    superbag("train", "bags.csv", "-o", "model", "--method", "miles")
    output = superbag("explain", "model", "bags.csv", "--bag", "003", "--top", "1")
    assert re.search(r"Bag 003: active\n  Its instances, by score\n.* instance 2\n$", output)
