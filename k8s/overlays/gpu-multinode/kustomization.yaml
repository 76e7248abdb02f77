apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: railbed
resources:
  - ../../base
components:
  - ../../components/monitoring
images:
  - name: railbed
    newTag: gpu
patches:
  - path: pods.yaml
    target: {kind: RayService}
  - path: disruption-budget.yaml
replacements:
  - source: {kind: ConfigMap, name: profiles, fieldPath: data.gpu-multinode}
    targets:
      - select: {kind: RayService}
        fieldPaths: [spec.serveConfigV2]
