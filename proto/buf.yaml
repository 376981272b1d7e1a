version: v2
lint:
  use:
    - STANDARD
  ignore:
    - grpc # Its names are not ours to choose.
breaking:
  use:
    - FILE
