import io
import re
from dataclasses import replace

import pandas as pd
import pytest
from report.synthetic import bag_data, evaluation, result, whole_reproduction

from superbag.report.files import render_report
from superbag.reproduction.published import BENCHMARKS, RECORDS, published_cells
from superbag.tasks.metrics import mean_and_std

CELL = ["paper", "table", "dataset", "method", "metric"]
HOSTILE = '=1+1 <script>"a"</script> | ![x](y) \\input{z} 50% $b_c$ & #\n# d'


@pytest.fixture(scope="module")
def reproduction():
    return render_report("reproduce", whole_reproduction())


def headings(files):
    return re.findall(r"<h2[^>]*>(.*)</h2>", files["report.html"].decode())


def read_csv(files, name):
    return pd.read_csv(io.BytesIO(files[name]))


def test_all_245_cells_have_a_verdict_for_each_variant(reproduction):
    verdicts = read_csv(reproduction, "verdicts.csv")
    assert len(verdicts.drop_duplicates(CELL)) == 245
    assert set(verdicts.groupby(CELL)["variant"].agg(tuple)) == {("paper", "calibrated"), ("default",)}
    assert verdicts["mean"].notna().all()
    assert (
        set(verdicts["format_version"]) == set(read_csv(reproduction, "claims.csv")["format_version"]) == {1}
    )


def test_every_published_figure_is_in_its_row_and_column(reproduction):
    markdown = reproduction["tables.md"].decode().replace(", inconsistent", "")
    for (paper, table, method), cells in published_cells().groupby(["paper", "table", "method"]):
        block = markdown.partition(f"### {paper.upper()} Table {table}")[2].partition("###")[0]
        figures = " | ".join(map(mean_and_std, cells["mean"], cells["std"]))
        assert f"| {method} | published | {figures} |" in block
    assert reproduction["report.html"].count(b">published</th>") == markdown.count("| published |")


def test_sets_left_out_of_the_reproduction_are_not_run():
    musk1 = evaluation("musk1", bag_data(), [result("c2b", "paper", accuracy=[0.83] * 5)])
    files = render_report("reproduce", [musk1, evaluation("voc", None, [])])
    verdicts = read_csv(files, "verdicts.csv")
    assert len(verdicts.drop_duplicates(CELL)) == 245
    assert verdicts.loc[~verdicts["verdict"].isin(["not run", "impossible"]), "verdict"].tolist() == [
        "matches"
    ]
    assert set(read_csv(render_report("musk1", [musk1]), "verdicts.csv")["dataset"]) == {"musk1"}


def test_the_page_asks_for_nothing_outside_itself(reproduction):
    page = reproduction["report.html"].decode()
    assert set(re.findall(r'(?:src|href)="(#|data:|[^"]*)', page)) == {"#", "data:"}
    assert not re.search(r"<script|url\(|@import", page)
    assert page.count("<img") == sum(name.endswith(".png") for name in reproduction) == 4


def test_a_users_file_gets_the_answer_and_a_table_with_the_best_marked():
    results = [
        result("prior", hamming_loss=[0.3, 0.5], average_precision=[0.6, 0.6]),
        result("auto", hamming_loss=[0.1, 0.3], average_precision=[0.5, 0.5], warnings=["Few bags."]),
    ]
    files = render_report("compare", [evaluation("own_data", bag_data(3), results, folds=2)])
    assert headings(files) == ["Which method wins", "Results"]
    markdown = files["tables.md"].decode()
    assert "| auto | 0.500 ± 0.000 | -0.100 | -0.411 to +0.211 | .153 | cannot tell, at or below" in markdown
    assert "| prior (chance) | **0.600 ± 0.000** | 0.400 ± 0.141 | n/a |" in markdown
    assert "| auto | 0.500 ± 0.000 | **0.200 ± 0.141** |" in markdown
    assert "auto warned on 2 of 2 fits: Few bags." in markdown


def test_instance_measures_appear_where_they_were_scored():
    scored = result(
        "c2b", "paper", accuracy=[0.5] * 5, top_instance_precision=[0.4] * 5, instance_auc=[0.7] * 5
    )
    markdown = render_report("digits", [evaluation("digits", bag_data(), [scored])])["tables.md"].decode()
    assert "| c2b (paper) | **0.400 ± 0.000** | **0.700 ± 0.000** |" in markdown


def test_records_stand_beside_ours_with_the_protocol():
    evaluations = [
        evaluation(name, bag_data(), [result("auto", accuracy=[0.1 * n] * 20)], folds=10, repeats=2)
        for n, name in enumerate(BENCHMARKS, start=1)
    ]
    files = render_report("records", evaluations)
    assert headings(files) == ["Which method wins", "Ranking", "The five benchmarks", "Results"]
    markdown = files["tables.md"].decode()
    assert "| auto | 0.100 | 0.200 | 0.300 | 0.400 | 0.500 | 0.300 |" in markdown
    assert "Ours: 10 folds x 2 repeats" in markdown
    assert all(name in markdown for name in RECORDS)


def test_a_failure_is_a_row_and_its_reason_stays_text():
    failed = replace(result("c2b", "paper"), status="failed", reason=HOSTILE)
    skipped = evaluation("fox", None, [replace(failed, status="skipped")])
    files = render_report(HOSTILE, [evaluation("musk1", bag_data(), [failed]), skipped])
    page, markdown, latex = (files[name].decode() for name in ("report.html", "tables.md", "tables.tex"))
    assert "<script" not in page + markdown
    assert 'title="=1+1 &lt;script&gt;&#34;a&#34;&lt;/script&gt;' in page
    assert "| c2b (paper) | failed |" in markdown
    assert "| c2b (paper) | skipped |" in markdown
    assert r"\| !\[x\](y) \\input{z} 50% \$b\_c\$ &amp; \# \# d" in markdown
    assert r"\textbar{} !{[}x{]}(y) \textbackslash{}input\{z\} 50\% \$b\_c\$ \& \# \# d" in latex
    assert f"failed: {HOSTILE}" in set(read_csv(files, "verdicts.csv")["reason"])


def test_latex_is_ascii_with_whole_rows(reproduction):
    tables = re.findall(
        r"\\begin{longtable}{(\w+)}\n.*?\n(.*?)\\end{longtable}",
        reproduction["tables.tex"].decode("ascii"),
        re.S,
    )
    assert len(tables) == reproduction["report.html"].count(b"<table")
    for alignment, body in tables:
        assert {row.count("&") + 1 for row in body.splitlines() if row.endswith(r"\\")} == {len(alignment)}


def test_every_figure_also_comes_as_pdf_without_type_3_fonts(reproduction):
    bitmaps = [name for name in reproduction if name.endswith(".png")]
    assert "figures/critical-difference.png" in bitmaps
    for name in bitmaps:
        vector = reproduction[name.replace(".png", ".pdf")]
        assert vector.startswith(b"%PDF")
        assert b"/Type3" not in vector
        assert b"/Subtype /Image" not in vector


def test_methods_by_data_sets_is_one_plain_tabular():
    failed = replace(result("c2b", "paper"), status="failed")
    evaluations = [
        evaluation("a_1", bag_data(), [result("my_svm", auc=[0.9] * 5), failed]),
        evaluation(
            "b&c", bag_data(), [result("my_svm", auc=[0.6] * 5), result("c2b", "paper", auc=[0.6] * 5)]
        ),
    ]
    assert render_report("compare", evaluations)["methods_by_data_sets.tex"].decode().splitlines()[1:] == [
        r"\begin{tabular}{lrrr}",
        r"\hline",
        r"method & a\_1 & b\&c & mean rank \\",
        r"\hline",
        r"my\_svm & \textbf{0.900} & \textbf{0.600} & 1.25 \\",
        r"c2b (paper) & failed & \textbf{0.600} & 1.75 \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_verdicts_that_are_all_not_comparable_give_way_to_a_sentence():
    voc = [evaluation("voc", bag_data(20), [result("c2b", "paper", average_precision=[0.5] * 5)])]
    for pipeline in ("voc", "reproduce"):
        files = render_report(pipeline, voc)
        markdown = files["tables.md"].decode()
        assert "Our figures are not comparable with those of ISD Table" in markdown
        assert "not comparable |" not in markdown
        assert ("| published |" in markdown) == (pipeline == "reproduce")
        assert "not comparable" in set(read_csv(files, "verdicts.csv")["verdict"])


def test_the_command_is_code_in_every_format():
    command = "superbag compare 'a_<b>.csv' --groups '```$x'"
    own = evaluation("own_data", bag_data(), [result("auto", auc=[0.5] * 5)])
    files = render_report("compare", [own], command=command)
    page, markdown, latex = (files[name].decode() for name in ("report.html", "tables.md", "tables.tex"))
    assert "<code>superbag compare &#39;a_&lt;b&gt;.csv&#39; --groups" in page
    assert f"\n````sh\n{command}\n````\n" in markdown
    assert r"\texttt{superbag compare \textquotesingle{}a\_\textless{}b" in latex
    assert "-{}-{}groups" in latex
    assert b"To repeat" not in render_report("compare", [own])["report.html"]
