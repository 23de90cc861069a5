# The kinds of Kueue that muster reads.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: Topology, plural: topologies, shortNames: [topo]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          type: object
          description: The node labels that make up the network's levels, widest first.
          properties:
            spec:
              type: object
              required: [levels]
              properties:
                levels:
                  type: array
                  minItems: 1
                  maxItems: 16
                  items: {type: object, required: [nodeLabel], properties: {nodeLabel: {type: string, minLength: 1}}}
    - {name: v1beta1, served: true, storage: false, schema: *schema}
