# Scaling goes by the kind of feature, never by a test score: l2 for word counts and embeddings,
# none for one-hot tokens, standard for measurements.
datasets:
  digits: {scale: standard, options: {seed: 0}}
  musk1: {scale: standard}
  musk2: {scale: standard}
  elephant: {scale: standard}
  fox: {scale: standard}
  tiger: {scale: standard}
  corel20: {scale: standard}
  scene: {scale: standard}
  birds: {scale: standard}
  msrcv2: {scale: standard}
  corel5k: {scale: standard, options: {top_labels: null}}
  corel5k_tokens: {scale: none, options: {top_labels: null}}
  voc: {scale: standard, options: &voc_subset {seed: 0, n_images: 1864, min_per_class: 100}}
  voc_deep: {scale: l2, options: *voc_subset}
  reuters: {scale: l2}
  reuters_raw: {scale: l2, options: {seed: 0}}
  reuters_deep: {scale: l2, options: {seed: 0}}
