# A proxy stands between an agent and its model. What it forwards is priced. See docs/programs.md.
kind: proxy
# It listens on {{port}}, and forwards to {{upstream}}, which is Outlast's address without /v1.
command: [python3, my_proxy.py, "{{port}}", "{{upstream}}", "{{longest}}"]
# Each setting has a default, which --arm can change: --arm my-proxy.yaml:longest=20k
settings: {longest: 8k}
