# A pipeline that is not listed runs the seven class-to-bag methods and the prior.
pipelines:
  corel20: {methods: published prior}
  corel5k: {methods: published prior}
  corel5k_tokens: {methods: published prior}
  corel5k_tokens_20: {methods: published prior}
  voc_deep: {methods: c2b recommended prior, variants: calibrated}
  reuters_deep: {methods: c2b recommended prior, variants: calibrated}
  compare: {methods: c2b c2b-sc migraph recommended controls, variants: calibrated}
  reproduce:
    methods: family published controls mimlsvm mimlsvm+
    variants: paper normalised held-out logistic calibrated
    datasets:
      corel5k: {methods: published prior, variants: paper calibrated, optional: true}
      corel5k_tokens: {methods: published prior, variants: paper calibrated}
      corel5k_tokens_20: {methods: published prior, variants: paper calibrated}
  readings:
    methods: c2b isd-ls isd isd-cd prior
    variants: paper
    datasets:
      corel20: {methods: c2b c2b-m c2b-sc m3i prior}
      # Two inner folds for five, or regressing on all bags would take hours.
      reuters:
        estimators: &two_folds {isd-ls: {cv: 2}, isd: {cv: 2}, isd-cd: {cv: 2}}
      voc:
        methods: family prior
        estimators: *two_folds
  records:
    methods: recommended prior
    datasets:
      musk1: &literature {folds: 10, repeats: 5}
      musk2: *literature
      elephant: *literature
      fox: *literature
      tiger: *literature
  regression:
    methods: recommended codebook controls mi-net attention
    datasets:
      chembl1871: {headline: rmse}  # as published
  suite:
    methods: auto miles mi-svm-instance mi-svm-bag mi-net attention migraph controls
    class_weight: balanced  # it reports balanced accuracy, and some sets have one positive bag in twenty
