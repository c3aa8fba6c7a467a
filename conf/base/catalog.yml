# Public data sets are found through SUPERBAG_DATA. Add your own here or in conf/local/catalog.yml,
# and the pipeline compare ranks the methods on all of them:
#
# slides:
#   type: superbag.BagsDataset
#   filepath: data/01_raw/slides.csv
#   load_args: {group_column: patient}

# The stages' outputs. Each has a record of what it was made from in data/stamps/<entry>.json.
# A node returns NOTHING if its method is not selected or `only` leaves out its data set. No file is written
# then, and an earlier one stays. While another run has these files, a whole run uses a scratch folder.

"{pipeline}.{dataset}.bags":
  type: superbag.pipelines.stage_datasets.StoredBags
  filepath: data/03_primary/{pipeline}/{dataset}/bags.npz
  metadata: {kedro-viz: {layer: primary}}

"{pipeline}.{dataset}.folds":
  type: superbag.pipelines.stage_datasets.StoredFolds
  filepath: data/05_model_input/{pipeline}/{dataset}/folds.npz
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.{dataset}.super_bags":
  type: superbag.pipelines.stage_datasets.StoredSuperBags
  filepath: data/05_model_input/{pipeline}/{dataset}/super_bags.npz
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.{dataset}.{method}_predictions":
  type: superbag.pipelines.stage_datasets.StoredPredictions
  filepath: data/07_model_output/{pipeline}/{dataset}/methods/{method}.npz
  metadata: {kedro-viz: {layer: model_output}}

"{pipeline}.{dataset}.predictions":
  type: superbag.pipelines.stage_datasets.StoredPredictions
  filepath: data/07_model_output/{pipeline}/{dataset}/predictions.npz
  metadata: {kedro-viz: {layer: model_output}}

"{pipeline}.{dataset}.metrics":
  type: superbag.pipelines.stage_datasets.StoredMetrics
  filepath: data/07_model_output/{pipeline}/{dataset}/metrics.csv
  metadata: {kedro-viz: {layer: model_output}}

"{pipeline}.tracking":
  type: superbag.pipelines.catalog_datasets.MlflowExperiment
  name: "{pipeline}"

# The report. Its files are put in place together, when the run ends. The parameters in `moved_by` change their
# folder: `name` to data/08_reporting/{pipeline}/<name>, and `output` to itself. With either, and always in
# compare, the files that they replace are kept in the subfolder `earlier`.

"{pipeline}.results":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/results.csv
  moved_by: [name, output]
  metadata: {kedro-viz: {layer: reporting}}

"{pipeline}.details":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/details.csv
  moved_by: [name, output]
  metadata: {kedro-viz: {layer: reporting}}

"{pipeline}.prediction_table":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/predictions.csv
  moved_by: [name, output]
  metadata: {kedro-viz: {layer: reporting}}

"{pipeline}.report":
  type: superbag.pipelines.catalog_datasets.FileFolder
  filepath: data/08_reporting/{pipeline}
  moved_by: [name, output]
  metadata: {kedro-viz: {layer: reporting}}
