# A filter is a function over messages, in any language. See docs/programs.md.
kind: filter
# No shell reads the command. It starts in this file's folder.
command: [python3, my_filter.py, "{{batch}}"]
# Each setting has a default, which --arm can change: --arm my-filter.yaml:batch=20k
settings: {batch: 8k}
# With `carry: true`, its answer is its history at the next call. Otherwise it gets the whole one.
carry: true
