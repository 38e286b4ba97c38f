apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../deploy/dapr
  - ../../../deploy/monitoring
  # For Drasi 0.10, with the line in ../drasi.
  - ../../../deploy/drasi-0.10/store
components:
  - ../names
replacements:
  - sourceValue: redis.shop.svc.cluster.local:6379
    targets:
      - select: { kind: Component }
        fieldPaths: ["spec.metadata.[name=redisHost].value"]
  - sourceValue: redis.shop.svc.cluster.local
    targets:
      - select: { kind: CronJob }
        fieldPaths: ["spec.jobTemplate.spec.template.spec.containers.0.env.[name=REDIS_HOST].value"]
