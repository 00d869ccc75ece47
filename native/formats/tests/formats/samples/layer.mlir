#loc1 = loc("net.py":12:4 to :20)
!row = tensor<3xf32>
module @layer attributes {mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["x"=1]> {stablehlo.mesh = {axes = []}}
  // Sums the rows of x that are picked, and doubles that until it passes 100.
  func.func public @main(%x: tensor<2x3xf32> {jax.arg_info = "x"} loc("x")) -> (!row {jax.result_info = ""}, tensor<i32>) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %at = stablehlo.constant dense<"0x0100000000000000"> : tensor<2x1xi32>
    %0 = "stablehlo.gather"(%x, %at) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}> : (tensor<2x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<2x3xf32>, tensor<f32>) -> !row loc(#loc2)
    %2 = sdy.sharding_constraint %1 <@mesh, [{}]> : !row
    %limit = stablehlo.constant dense_resource<limit> : tensor<1xf32>
    %none = stablehlo.constant dense<0> : tensor<i32>
    %3:2 = stablehlo.while(%row = %2, %turns = %none) : !row, tensor<i32>
    cond {
      %4 = stablehlo.slice %row [0:1] : (!row) -> tensor<1xf32>
      %5 = stablehlo.compare LT, %4, %limit, FLOAT : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
      %6 = stablehlo.reshape %5 : (tensor<1xi1>) -> tensor<i1>
      stablehlo.return %6 : tensor<i1>
    } do {
      %4 = func.call @double(%row) : (!row) -> !row
      %one = stablehlo.constant dense<1> : tensor<i32>
      %5 = stablehlo.add %turns, %one : tensor<i32>
      stablehlo.return %4, %5 : !row, tensor<i32>
    }
    return %3#0, %3#1 : !row, tensor<i32>
  }
  "func.func"() <{function_type = (!row) -> !row, sym_name = "double", sym_visibility = "private"}> ({
  ^bb0(%x: !row):
    %0 = "stablehlo.add"(%x, %x) : (!row, !row) -> !row
    "func.return"(%0) : (!row) -> ()
  }) : () -> ()
}
#loc2 = loc("jit(layer)/sum"(callsite(#loc1 at #loc3)))
#loc3 = loc("main.py":1:1)
{-#
  dialect_resources: { builtin: { limit: "0x040000000000C842" } }
#-}
