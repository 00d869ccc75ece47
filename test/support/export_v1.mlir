module @layer attributes {rexla.structure = "{\22inputs\22:{\22tuple\22:[[{\22map\22:[[{\22atom\22:\22z\22},{\22tensor\22:[[null,null],[]]}],[\22a\22,{\22tuple\22:[{\22tensor\22:[[null],[]]}]}]]},{\22tensor\22:[[null],[]]}],{\22map\22:[]}]},\22outputs\22:{\22map\22:[[{\22atom\22:\22z\22},{\22tuple\22:[{\22tensor\22:[[{\22atom\22:\22unit\22}],[]]},{\22tensor\22:[[],[]]}]}],[\22a\22,{\22tensor\22:[[],[]]}]]},\22version\22:1}"} {
  func.func public @main(%arg0: tensor<2xf32>, %arg1: tensor<2x2xf32>, %arg2: tensor<2xf32>) -> (tensor<f32>, tensor<2xf32>, tensor<i32>) {
    %0 = stablehlo.dot_general %arg2, %arg1, contracting_dims = [0] x [0] : (tensor<2xf32>, tensor<2x2xf32>) -> tensor<2xf32>
    %1 = stablehlo.add %0, %arg0 : tensor<2xf32>
    %2 = stablehlo.constant dense<0.0> : tensor<f32>
    %3 = stablehlo.reduce(%1 init: %2) applies stablehlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
    %4 = stablehlo.convert %3 : (tensor<f32>) -> tensor<f32>
    %5 = stablehlo.reshape %4 : (tensor<f32>) -> tensor<f32>
    %6 = "stablehlo.composite"(%1) {name = "rexla.sort", composite_attributes = {axis = 0 : i64, descending = false, keep = 2 : i64}, decomposition = @rexla_sort, version = 1 : i32} : (tensor<2xf32>) -> tensor<2xf32>
    %7 = stablehlo.convert %6 : (tensor<2xf32>) -> tensor<2xf32>
    %8 = stablehlo.reshape %1 : (tensor<2xf32>) -> tensor<2xf32>
    %9 = "stablehlo.composite"(%8) {name = "rexla.argmax", composite_attributes = {axis = 0 : i64, last_tie_wins = false}, decomposition = @rexla_argmax, version = 1 : i32} : (tensor<2xf32>) -> tensor<i64>
    %10 = stablehlo.convert %9 : (tensor<i64>) -> tensor<i32>
    %11 = stablehlo.reshape %10 : (tensor<i32>) -> tensor<i32>
    return %5, %7, %11 : tensor<f32>, tensor<2xf32>, tensor<i32>
  }
  func.func private @rexla_sort(%arg0: tensor<2xf32>) -> tensor<2xf32> {
    %0 = "stablehlo.sort"(%arg0) ({
    ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
      %1 = stablehlo.compare LT, %arg1, %arg2 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %2 = stablehlo.compare NE, %arg2, %arg2 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.compare EQ, %arg1, %arg1 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %4 = stablehlo.and %2, %3 : tensor<i1>
      %5 = stablehlo.or %1, %4 : tensor<i1>
      stablehlo.return %5 : tensor<i1>
    }) {dimension = 0 : i64, is_stable = true} : (tensor<2xf32>) -> tensor<2xf32>
    %6 = stablehlo.slice %0 [0:2] : (tensor<2xf32>) -> tensor<2xf32>
    return %6 : tensor<2xf32>
  }
  func.func private @rexla_argmax(%arg0: tensor<2xf32>) -> tensor<i64> {
    %0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = stablehlo.iota dim = 0 : tensor<2xi64>
    %2 = stablehlo.constant dense<0> : tensor<i64>
    %3:2 = "stablehlo.reduce"(%arg0, %1, %0, %2) ({
    ^bb0(%arg1: tensor<f32>, %arg2: tensor<i64>, %arg3: tensor<f32>, %arg4: tensor<i64>):
      %4 = stablehlo.compare NE, %arg1, %arg1 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %5 = stablehlo.compare NE, %arg3, %arg3 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.compare GT, %arg1, %arg3 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %7 = stablehlo.not %5 : tensor<i1>
      %8 = stablehlo.and %4, %7 : tensor<i1>
      %9 = stablehlo.or %6, %8 : tensor<i1>
      %10 = stablehlo.compare EQ, %arg1, %arg3 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %11 = stablehlo.and %4, %5 : tensor<i1>
      %12 = stablehlo.or %10, %11 : tensor<i1>
      %13 = stablehlo.compare LT, %arg2, %arg4 : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %14 = stablehlo.and %12, %13 : tensor<i1>
      %15 = stablehlo.or %9, %14 : tensor<i1>
      %16 = stablehlo.select %15, %arg1, %arg3 : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32>
      %17 = stablehlo.select %15, %arg2, %arg4 : (tensor<i1>, tensor<i64>, tensor<i64>) -> tensor<i64>
      stablehlo.return %16, %17 : tensor<f32>, tensor<i64>
    }) {dimensions = array<i64: 0>} : (tensor<2xf32>, tensor<2xi64>, tensor<f32>, tensor<i64>) -> (tensor<f32>, tensor<i64>)
    return %3#1 : tensor<i64>
  }
}
