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
  corel5k_tokens_20: {scale: none, options: {top_labels: 20}}
  voc: {scale: standard, options: &voc_subset {seed: 0, n_images: 1864, min_per_class: 100}}
  voc_deep: {scale: l2, options: *voc_subset}
  reuters: {scale: l2}
  reuters_raw: {scale: l2, options: {seed: 0}}
  reuters_deep: {scale: l2, options: {seed: 0}}

  # Newsgroups: tf-idf weights, left as published, and in ten folds as published. The posts are not of
  # unit length, and their length is part of the data: l2 would erase it, and standard would let each
  # rare word outweigh the common ones.
  news_alt_atheism: &newsgroup {scale: none, folds: 10}
  news_comp_os_ms_windows_misc: *newsgroup
  news_comp_sys_mac_hardware: *newsgroup
  news_misc_forsale: *newsgroup
  news_rec_motorcycles: *newsgroup
  news_rec_sport_hockey: *newsgroup
  news_sci_electronics: *newsgroup
  news_sci_space: *newsgroup
  news_talk_politics_guns: *newsgroup
  news_talk_politics_misc: *newsgroup
  # Word frequencies.
  web1: {scale: l2}
  web4: {scale: l2}
  web7: {scale: l2}
  # Measurements, or columns of several kinds and units.
  biocreative_component: {scale: standard}
  mutagenesis1: {scale: standard}
  corel_african: {scale: standard}
  trx_protein: {scale: standard}
  ucsb_breast: {scale: standard}
  tcr_brca: {scale: standard}
  tcr_luad: {scale: standard}
  tcr_thym: {scale: standard}
  dooly_160_166: {scale: standard}
  dooly_16_30: {scale: standard}
  thrombin: {scale: standard}
  chembl2468: {scale: standard}
  chembl1871: {scale: standard}
