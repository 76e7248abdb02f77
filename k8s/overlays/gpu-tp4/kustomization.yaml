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
replacements:
  - source: {kind: ConfigMap, name: profiles, fieldPath: data.gpu-tp4}
    targets:
      - select: {kind: RayService}
        fieldPaths: [spec.serveConfigV2]
