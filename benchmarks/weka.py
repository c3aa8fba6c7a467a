"""Compare dd, em-dd and citation-knn with Weka's MIDD, MIEMDD and CitationKNN on the same folds.

Needs a JDK and Debian's ``weka`` package. Both sides run on one thread, scale the data themselves, and are
timed by the CPU seconds of fitting and predicting: start-up, compilation and reading files are left out.

    python benchmarks/weka.py                    # every row
    python benchmarks/weka.py dd/musk1/5         # one row: method/data set/folds
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from superbag.core.bags import Array, Bags
from superbag.datasets import load_dataset
from superbag.estimators.base import BagClassifier
from superbag.estimators.baselines.citation_knn import CitationKNN
from superbag.estimators.baselines.dd import DiverseDensity
from superbag.estimators.baselines.em_dd import EMDD
from superbag.estimators.scaling import BagScaler

SPEED_ROWS = ("dd/musk1/5", "em-dd/musk1/5", "dd/elephant/5", "em-dd/elephant/5", "citation-knn/musk2/5")
ACCURACY_ROWS = ("dd/musk1/10", "em-dd/musk1/10", "citation-knn/musk1/10")

# -D makes Weka report its starts.
WEKA = {"dd": "MIDD -D", "em-dd": "MIEMDD -D", "citation-knn": "CitationKNN -R 2 -C 4 -H 1"}

DRIVER = """
import java.io.*;
import java.lang.management.*;
import java.util.Arrays;
import weka.classifiers.Classifier;
import weka.core.Instances;

public class Driver {
    static Instances read(String path) throws IOException {
        Instances bags = new Instances(new BufferedReader(new FileReader(path)));
        bags.setClassIndex(2);
        return bags;
    }

    public static void main(String[] args) throws Exception {
        Instances train = read("train.arff"), test = read("test.arff");
        String[] options = Arrays.copyOfRange(args, 1, args.length);
        Classifier model = Classifier.forName("weka.classifiers.mi." + args[0], options);
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long start = clock.getCurrentThreadCpuTime();
        model.buildClassifier(train);
        int correct = 0;
        for (int i = 0; i < test.numInstances(); i++)
            if (model.classifyInstance(test.instance(i)) == test.instance(i).classValue()) correct++;
        System.out.println("\\n" + correct + " " + (clock.getCurrentThreadCpuTime() - start) / 1e9);
    }
}
"""


class FoldResult(NamedTuple):
    correct: int
    seconds: float
    starts: int = 0


def write_arff(path: Path, bags: Bags, y: Array, chosen: Array) -> None:
    lines = [
        "@relation bags",
        f"@attribute id {{{','.join(map(str, range(len(bags))))}}}",
        "@attribute bag relational",
        *(f"@attribute f{column} numeric" for column in range(bags.n_features)),
        "@end bag",
        "@attribute class {0,1}",
        "@data",
    ]
    for index in chosen:
        instances = "\\n".join(",".join(map(repr, row)) for row in bags[index].tolist())
        lines.append(f'{index},"{instances}",{y[index]}')
    path.write_text("\n".join(lines) + "\n")


def run_weka(
    method: str, bags: Bags, y: Array, train: Array, test: Array, options: argparse.Namespace
) -> FoldResult:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Driver.java").write_text(DRIVER)
        write_arff(Path(folder, "train.arff"), bags, y, train)
        write_arff(Path(folder, "test.arff"), bags, y, test)
        java = ["java", "-XX:+UseSerialGC", "-cp", str(options.jar.resolve())]
        output = subprocess.run(
            [*java, "Driver.java", *WEKA[method].split()],
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=options.timeout,
        ).stdout
    correct, seconds = output.split()[-2:]
    return FoldResult(int(correct), float(seconds), count_starts(output, bags.sizes[train]))


def count_starts(output: str, sizes: Array) -> int:
    """MIDD reports each start; MIEMDD reports each bag from all of whose instances it starts."""
    return output.count("<Converged>") + sum(
        int(sizes[int(bag)]) for bag in re.findall(r"H0 at (\d+)", output)
    )


def counterpart(method: str, starts: int) -> BagClassifier:
    """Our method with Weka's number of starts, or of references and citers."""
    if method == "citation-knn":
        return CitationKNN(references=2)
    return DiverseDensity(n_starts=starts) if method == "dd" else EMDD(n_starts=starts)


def run_ours(model: BagClassifier, bags: Bags, y: Array, train: Array, test: Array) -> FoldResult:
    pipeline = make_pipeline(BagScaler("standard"), model)
    pipeline.fit(bags[train], y[train])  # compiles
    start = time.process_time()
    predicted = pipeline.fit(bags[train], y[train]).predict(bags[test])
    return FoldResult(int((predicted == y[test]).sum()), time.process_time() - start)


def compare(row: str, options: argparse.Namespace) -> str:
    method, dataset, n_folds = row.split("/")
    data = load_dataset(dataset)
    bags, y = data.bags, np.unique(np.asarray(data.y), return_inverse=True)[1]
    theirs, ours, defaults = [], [], []
    for train, test in StratifiedKFold(int(n_folds), shuffle=True, random_state=options.seed).split(y, y):
        try:
            theirs.append(run_weka(method, bags, y, train, test, options))
        except subprocess.TimeoutExpired:
            return f"{row:<23}Weka did not finish a fold in {options.timeout:g} s"
        model = counterpart(method, theirs[-1].starts)
        ours.append(run_ours(model, bags, y, train, test))
        defaults.append(run_ours(type(model)(), bags, y, train, test))
    weka, matched, default = (FoldResult(*np.sum(folds, axis=0)) for folds in (theirs, ours, defaults))
    accuracies = "".join(f"{outcome.correct / len(y):>10.3f}" for outcome in (weka, matched, default))
    times = f"{weka.seconds:>10.1f}{matched.seconds:>10.2f}{weka.seconds / matched.seconds:>9.0f}x"
    return f"{row:<23}{weka.starts:>10.0f}{accuracies}{times}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=SPEED_ROWS + ACCURACY_ROWS, help="method/data set/folds")
    parser.add_argument("--jar", type=Path, default=Path("/usr/share/java/weka.jar"))
    parser.add_argument("--timeout", type=float, default=3600, help="seconds for one of Weka's folds")
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    options = parser.parse_args()
    if not options.jar.exists():
        parser.error(f"{options.jar} is missing: install Debian's weka package, or give --jar.")
    if unknown := [row for row in options.rows if row.count("/") != 2 or row.split("/")[0] not in WEKA]:
        parser.error(f"{unknown[0]!r} is not method/data set/folds with a method among {', '.join(WEKA)}.")
    columns = ("starts", "Weka", "ours", "defaults", "Weka s", "ours s", "ratio")
    print(f"{'row':<23}" + "".join(f"{name:>10}" for name in columns))
    with threadpool_limits(1):
        for row in options.rows:
            print(compare(row, options), flush=True)


if __name__ == "__main__":
    main()
