# Shaped like Ultrafuzz's rendered prompts: about 17 kB each; a lane's title first; text common to
# all lanes (27%) scattered through; and copies that differ only in a loop digit inside long
# paths, the first of which comes 16% of the way in.
description: 19 jobs run 3 times each, four at once. They share a cache and most of one long prompt.
params:
  lanes: 19
  copies: 3
  concurrency: 4
arms: [prefix, stable-paths, volatile-last]
fan_out: {lanes: "{{lanes}}", copies: "{{copies}}", concurrency: "{{concurrency}}", warm_up: true}
paths:
  inputs: /srv/campaigns/2026-01-05-protocol-audit/runs/lane-{{lane}}/loop-{{copy}}/inputs
  workspace: /srv/campaigns/2026-01-05-protocol-audit/runs/lane-{{lane}}/loop-{{copy}}/workspace
  artifacts: /srv/campaigns/2026-01-05-protocol-audit/runs/lane-{{lane}}/loop-{{copy}}/artifacts
system:
  - "# Lane {{lane}}"
  - &own {tokens: 200, per: lane}
  - {tokens: 250}
  - &where Read {{inputs}}, work in {{workspace}} and write to {{artifacts}}.
  - *own
  - &common {tokens: 75}
  - *where
  - *own
  - *common
  - *where
  - *own
  - *common
  - *where
  - *own
  - *common
  - *where
  - *own
  - *common
  - *where
  - *own
  - *common
  - *where
  - *own
  - *common
  - *where
turns:
  - user: Begin.
    reply: {tokens: 300}
