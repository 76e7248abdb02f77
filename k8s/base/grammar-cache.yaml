apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: railbed-grammars
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 4Gi  # keep it above `compiler.disk_cache`
