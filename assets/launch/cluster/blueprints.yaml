# Cluster Toolkit blueprints. The modules `cluster` and `pool` gain the settings of the same name below, and those that
# launch/cluster/blueprint.cpp works out. See launch/cluster/template.h for the placeholders.
blueprint:
  blueprint_name: "{{deployment}}"
  toolkit_modules_url: github.com/GoogleCloudPlatform/cluster-toolkit
  toolkit_modules_version: v1.57.1
  vars: {project_id: "{{project}}", deployment_name: "{{deployment}}", region: "{{region}}", zone: "{{zone}}"}
  terraform_backend_defaults: "{{backend}}"

cluster:
  prefix_with_deployment_name: false
  name_suffix: "{{cluster}}"
  enable_private_endpoint: false
  enable_gcsfuse_csi: true
  master_authorized_networks: "{{authorized}}"
  system_node_pool_machine_type: "{{systemMachine}}"
  system_node_pool_node_count: {total_min_nodes: "{{systemNodes}}", total_max_nodes: 1000}

pool:
  machine_type: "{{machine}}"
  zones: ["{{zone}}"]
  max_pods_per_node: 32
  guest_accelerator:
    - {type: "{{accelerator}}", count: "{{chips}}", gpu_driver_installation_config: {gpu_driver_version: LATEST}}

flex: {enable_flex_start: true, autoscaling_total_min_nodes: 0, autoscaling_total_max_nodes: 1000, auto_repair: false}

tcpxo:
  - id: network1
    source: modules/network/vpc
    settings:
      subnetwork_name: "{{cluster}}-xpk-gke-a3-megagpu-subnet"
      secondary_ranges:
        "{{cluster}}-xpk-gke-a3-megagpu-subnet": &podRanges
          - {range_name: pods, ip_cidr_range: 10.4.0.0/14}
          - {range_name: services, ip_cidr_range: 10.0.32.0/20}
  - id: gpunets
    source: modules/network/multivpc
    settings:
      network_name_prefix: "{{cluster}}-gpunet"
      network_count: 8
      global_ip_address_range: 192.169.0.0/16
      subnetwork_cidr_suffix: 24
  - id: gke_cluster
    source: modules/scheduler/gke-cluster
    use: [network1, gpunets]
    settings:
      enable_filestore_csi: true
      k8s_network_names: {gvnic_prefix: "{{cluster}}-gpunet-", gvnic_start_index: 0, gvnic_postfix: -subnet}
  - id: a3_megagpu_pool_0
    source: modules/compute/gke-node-pool
    use: [gke_cluster, gpunets]
    settings: {name: "{{megaPool}}", run_workload_script: false}

placement:
  id: group_placement_0
  source: modules/compute/resource-policy
  settings: {name: "{{cluster}}-gp-np-0", group_placement_max_distance: 2}

rdma:
  - id: "{{cluster}}-net-0"
    source: modules/network/vpc
    settings:
      network_name: "{{cluster}}-net-0"
      mtu: "{{primaryMtu}}"
      subnetworks: [{subnet_name: "{{cluster}}-sub-0", subnet_region: "{{region}}", subnet_ip: 192.168.0.0/18}]
      secondary_ranges_list: [{subnetwork_name: "{{cluster}}-sub-0", ranges: *podRanges}]
      firewall_rules:
        - name: "{{cluster}}-internal-0"
          <<: &internal
            ranges: [192.168.0.0/16]
            allow: [{protocol: tcp, ports: [0-65535]}, {protocol: udp, ports: [0-65535]}, {protocol: icmp}]
  - id: "{{cluster}}-net-1"
    source: modules/network/vpc
    settings:
      network_name: "{{cluster}}-net-1"
      mtu: 8896
      subnetworks: [{subnet_name: "{{cluster}}-sub-1", subnet_region: "{{region}}", subnet_ip: 192.168.64.0/18}]
      firewall_rules: [{name: "{{cluster}}-internal-1", <<: *internal}]
  - id: "{{cluster}}-rdma-net"
    source: modules/network/gpu-rdma-vpc
    settings:
      network_name: "{{cluster}}-rdma-net"
      mtu: 8896
      network_routing_mode: REGIONAL
      network_profile: https://www.googleapis.com/compute/beta/projects/{{project}}/global/networkProfiles/{{zone}}-vpc-roce
      subnetworks_template: {name_prefix: "{{cluster}}-rdma-sub", count: 8, ip_range: 192.168.128.0/18, region: "{{region}}"}
  - id: "{{cluster}}-{{clusterModule}}"
    source: modules/scheduler/gke-cluster
    use: ["{{cluster}}-net-0"]
    settings:
      enable_dcgm_monitoring: true
      additional_networks: &gpuNetworks >-
        $(concat([{network={{cluster}}-net-1.network_name, subnetwork={{cluster}}-net-1.subnetwork_name,
        subnetwork_project="{{project}}", nic_type="GVNIC", queue_count=null, network_ip=null, stack_type=null,
        access_config=[{nat_ip=null, public_ptr_domain_name=null, network_tier=null}], ipv6_access_config=[],
        alias_ip_range=[]}], {{cluster}}-rdma-net.subnetwork_interfaces_gke))
      k8s_network_names:
        gvnic_prefix: "{{cluster}}-sub-"
        gvnic_start_index: 1
        rdma_prefix: "{{cluster}}-rdma-sub-"
        rdma_start_index: 0
        rdma_postfix: ""
  - id: "{{cluster}}-{{poolModule}}"
    source: modules/compute/gke-node-pool
    use: ["{{cluster}}-{{clusterModule}}"]
    settings: {additional_networks: *gpuNetworks}
