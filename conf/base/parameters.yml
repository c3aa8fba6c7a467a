# Change these in conf/local/parameters.yml, or with --params "seed=1,methods=c2b isd".
# A key that does not exist is an error.

seed: 0            # of the folds, and of every method's random choices
n_jobs: -1         # cores to use; -1 for all
cluster: null      # "local", or a Dask scheduler's address, for folds, grid points and feature extraction
time_budget: 1800  # seconds for one method on one fold; null for no limit
resume: true       # reuse finished folds whose data, parameters and code are unchanged
download: true     # fetch the data sets that SUPERBAG_DATA lacks

# These override every pipeline and data set.
methods: null      # names, or the groups family, rivals, controls, recommended, published, all,
                   # plug-ins; or your own estimator, as module:Class
variants: null     # paper, calibrated; c2b also has normalised, held-out, logistic
only: null         # some of the pipeline's data sets
protocol: {}       # any key of `defaults`, such as folds

# The compare pipeline's file: `path`, and any option of read_bags.
source: {}
folds_from: null   # a table of bag_id and fold, such as an earlier predictions.csv, in place of new folds
name: null         # the report's title, and its folder within the pipeline's
output: null       # another folder for the report

# The papers' protocol. A data set's or a pipeline's entry overrides any of these keys.
defaults:
  methods: family prior
  variants: paper calibrated
  folds: 5
  repeats: 1
  scale: standard
  class_weight: null  # balanced, or a weight by class, as in {active: 5}
  headline: null   # the metric that ranks the methods; docs/report.md gives the default
  positive: null   # the class that PR-AUC and the curves are of; docs/groups.md gives the default
  optional: false  # true: never download the set, and skip it if it is absent
  options: {}      # for the data set's reader
  estimators:      # parameters by method name; inner folds choose from a list
    isd-ls: &isd
      cv: 5
      gamma: [1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2, 0.1, 1.0, 10.0, 100.0, 1.0e+3, 1.0e+4, 1.0e+5]
    isd: *isd
    isd-cd: *isd
    c2b-m: &m3i
      cv: 5
      metric_C: [1.0, 10.0]
      weight_C: [1.0, 10.0, 100.0]
    c2b-sc: *m3i
    m3i: *m3i
