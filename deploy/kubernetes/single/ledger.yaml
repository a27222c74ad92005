# Use block storage: SQLite's write-ahead log does not work on a network file system.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: evenhand-ledger
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
