# Keys that Kingfisher's own rules pass over: it reports an AWS key only beside its secret half, and no test keys.
rules:
  - name: A key with an unmistakable prefix
    id: weblica.prefixed
    pattern: |
      (?x)\b(
        (?:AKIA|ASIA)[A-Z0-9]{16}
        | (?:[sr]k_live|[sr]k_test|whsec|gh[pousr])_[A-Za-z0-9]{20,200}
        | sk-(?:proj|svcacct|ant|or)-[A-Za-z0-9_-]{32,250}
      )(?:[^A-Za-z0-9_-]|$)
    min_entropy: 2.0
    confidence: high
