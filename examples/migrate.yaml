# Moves the database shop from MySQL to PostgreSQL. docs/migration.md has the steps.
apiVersion: tablesync.dev/v1alpha1
kind: TableSync
metadata:
  name: shop
spec:
  sources:
    - name: old
      mysql: {host: mysql, secretRef: {name: old}}
      tables: [{pattern: 'shop\..*'}]
  sink:
    postgres: {host: postgres, database: shop, secretRef: {name: new}}
    types: {tinyint(1): boolean}
---
apiVersion: v1
kind: Secret
metadata:
  name: old
stringData: {username: reader, password: change-me}
---
apiVersion: v1
kind: Secret
metadata:
  name: new
stringData: {username: writer, password: change-me}
