description: A plain prefix cache at low list prices. For simulation only.
prices: {input: 0.14, cached: 0.028, output: 0.28}
cache: {rule: block, block: 64, minimum: 0}
