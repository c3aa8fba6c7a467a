# Public data sets are found through SUPERBAG_DATA. Add your own here or in conf/local/catalog.yml,
# and the pipeline compare ranks the methods on all of them:
#
# slides:
#   type: superbag.pipelines.catalog_datasets.BagsDataset
#   filepath: data/01_raw/slides.csv
#   load_args: {group_column: patient}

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

"{pipeline}.results":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/results.csv
  metadata: {kedro-viz: {layer: reporting}}

"{pipeline}.details":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/details.csv
  metadata: {kedro-viz: {layer: reporting}}

"{pipeline}.prediction_table":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/predictions.csv
  metadata: {kedro-viz: {layer: reporting}}

"{pipeline}.report":
  type: superbag.pipelines.catalog_datasets.FileFolder
  filepath: data/08_reporting/{pipeline}
  metadata: {kedro-viz: {layer: reporting}}
