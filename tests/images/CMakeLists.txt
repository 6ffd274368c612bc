tw_add_suite(orders)
add_dependencies(test_orders tw_provider_cpu)
