# Looking for examples in a logged model's script would run it.
collect_ignore_glob = ["*/serving_model.py"]
