# Tells kustomize where a provider names its image.
images:
  - kind: ReactionProvider
    path: spec/services/reaction/image
