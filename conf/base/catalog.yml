# Bags, folds and super-bags pass in memory. Raw files are found through SUPERBAG_DATA.
"{pipeline}.results":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/results.csv

"{pipeline}.details":
  type: superbag.pipelines.catalog_datasets.CsvTable
  filepath: data/08_reporting/{pipeline}/details.csv

"{pipeline}.report":
  type: superbag.pipelines.catalog_datasets.FileFolder
  filepath: data/08_reporting/{pipeline}
