# All that `gauntlet plan apply --pods` needs, in the namespace that it runs in:
#
#     kubectl apply --namespace NS -f deploy/role.yaml
#     kubectl create rolebinding gauntlet --namespace NS --role gauntlet --user YOU
#
# Whoever may make a Job can mount any Secret of its namespace, so give these runs a namespace of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gauntlet
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, deletecollection]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
