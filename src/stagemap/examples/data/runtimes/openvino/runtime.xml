<?xml version="1.0"?>
<net name="onnx_Frontend_IR" version="11">
	<layers>
		<layer id="0" name="image" type="Input">
			<data shape="1,3,160,160" element_type="f32" execOrder="0" execTimeMcs="not_executed" originalLayersNames="image" outputLayouts="abcd" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>160</dim>
					<dim>160</dim>
				</port>
			</output>
		</layer>
		<layer id="1" name="image_abcd_acdb_node_Conv_32/WithoutBiases" type="Reorder">
			<data execOrder="1" execTimeMcs="53" originalLayersNames="" outputLayouts="acdb" outputPrecisions="f32" primitiveType="reorder_brgemm_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>160</dim>
					<dim>160</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>160</dim>
					<dim>160</dim>
				</port>
			</output>
		</layer>
		<layer id="2" name="encoder.conv1.weight" type="Const">
			<data execOrder="2" execTimeMcs="not_executed" originalLayersNames="encoder.conv1.weight" outputLayouts="abcd" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>16</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="3" name="Reshape_6594" type="Const">
			<data execOrder="3" execTimeMcs="not_executed" originalLayersNames="Reshape_6594" outputLayouts="abcd" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="4" name="Constant_12545" type="Const">
			<data execOrder="4" execTimeMcs="not_executed" originalLayersNames="Constant_12545" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="5" name="Reshape_6594_flatten_reshape" type="Reshape">
			<data execOrder="5" execTimeMcs="not_executed" originalLayersNames="Reshape_6594_flatten_reshape" outputLayouts="a" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
				<port id="1" precision="I32">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>16</dim>
				</port>
			</output>
		</layer>
		<layer id="6" name="node_Conv_32/WithoutBiases" type="Convolution">
			<data execOrder="6" execTimeMcs="55" originalLayersNames="node_Conv_32/WithoutBiases,node_Conv_32,node_relu" outputLayouts="acdb" outputPrecisions="f32" primitiveType="brgconv_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>160</dim>
					<dim>160</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>16</dim>
					<dim>3</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>16</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>80</dim>
					<dim>80</dim>
				</port>
			</output>
		</layer>
		<layer id="7" name="node_max_pool2d" type="Pooling">
			<data execOrder="7" execTimeMcs="8" originalLayersNames="node_max_pool2d" outputLayouts="acdb" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>80</dim>
					<dim>80</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>40</dim>
					<dim>40</dim>
				</port>
			</output>
		</layer>
		<layer id="8" name="encoder.conv2.weight" type="Const">
			<data execOrder="8" execTimeMcs="not_executed" originalLayersNames="encoder.conv2.weight" outputLayouts="abcd" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>32</dim>
					<dim>16</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="9" name="Reshape_6611" type="Const">
			<data execOrder="9" execTimeMcs="not_executed" originalLayersNames="Reshape_6611" outputLayouts="abcd" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="10" name="Constant_12548" type="Const">
			<data execOrder="10" execTimeMcs="not_executed" originalLayersNames="Constant_12548" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="11" name="Reshape_6611_flatten_reshape" type="Reshape">
			<data execOrder="11" execTimeMcs="not_executed" originalLayersNames="Reshape_6611_flatten_reshape" outputLayouts="a" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>1</dim>
					<dim>1</dim>
				</port>
				<port id="1" precision="I32">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="12" name="node_conv2d_1/WithoutBiases" type="Convolution">
			<data execOrder="12" execTimeMcs="22" originalLayersNames="node_conv2d_1/WithoutBiases,node_conv2d_1" outputLayouts="acdb" outputPrecisions="f32" primitiveType="brgconv_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>16</dim>
					<dim>40</dim>
					<dim>40</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>32</dim>
					<dim>16</dim>
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>20</dim>
					<dim>20</dim>
				</port>
			</output>
		</layer>
		<layer id="13" name="node_conv2d_1/WithoutBiases_acdb_abcd_node_view" type="Reorder">
			<data execOrder="13" execTimeMcs="4" originalLayersNames="" outputLayouts="abcd" outputPrecisions="f32" primitiveType="reorder_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>20</dim>
					<dim>20</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>20</dim>
					<dim>20</dim>
				</port>
			</output>
		</layer>
		<layer id="14" name="val_13" type="Const">
			<data execOrder="14" execTimeMcs="not_executed" originalLayersNames="val_13" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="15" name="node_view" type="Reshape">
			<data execOrder="15" execTimeMcs="not_executed" originalLayersNames="node_view" outputLayouts="abc" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>20</dim>
					<dim>20</dim>
				</port>
				<port id="1" precision="I32">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>400</dim>
				</port>
			</output>
		</layer>
		<layer id="16" name="Constant_6615" type="Const">
			<data execOrder="16" execTimeMcs="not_executed" originalLayersNames="Constant_6615" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="17" name="node_transpose" type="Transpose">
			<data execOrder="17" execTimeMcs="6" originalLayersNames="node_transpose" outputLayouts="abc" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>32</dim>
					<dim>400</dim>
				</port>
				<port id="1" precision="I32">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="18" name="Range_6622" type="Const">
			<data execOrder="18" execTimeMcs="not_executed" originalLayersNames="Range_6622" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="19" name="MVN_6623" type="MVN">
			<data execOrder="19" execTimeMcs="8" originalLayersNames="MVN_6623" outputLayouts="abc" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I32">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="20" name="val_16" type="Const">
			<data execOrder="20" execTimeMcs="not_executed" originalLayersNames="val_16" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>32</dim>
					<dim>96</dim>
				</port>
			</output>
		</layer>
		<layer id="21" name="Constant_12452" type="Const">
			<data execOrder="21" execTimeMcs="not_executed" originalLayersNames="Constant_12452" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="22" name="node_MatMul_14/transpose_b" type="Transpose">
			<data execOrder="22" execTimeMcs="not_executed" originalLayersNames="node_MatMul_14/transpose_b" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>32</dim>
					<dim>96</dim>
				</port>
				<port id="1" precision="I32">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>96</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="23" name="Constant_12474" type="Const">
			<data execOrder="23" execTimeMcs="not_executed" originalLayersNames="Constant_12474" outputLayouts="a" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>96</dim>
				</port>
			</output>
		</layer>
		<layer id="24" name="node_linear" type="FullyConnected">
			<data execOrder="24" execTimeMcs="25" originalLayersNames="node_linear" outputLayouts="abc" outputPrecisions="f32" primitiveType="gemm_mlas_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>96</dim>
					<dim>32</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>96</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>96</dim>
				</port>
			</output>
		</layer>
		<layer id="25" name="Constant_6637" type="Const">
			<data execOrder="25" execTimeMcs="not_executed" originalLayersNames="Constant_6637" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="26" name="node_Split_27" type="Split">
			<data execOrder="26" execTimeMcs="3" originalLayersNames="node_Split_27" outputLayouts="abc" outputPrecisions="f32" primitiveType="ref_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>96</dim>
				</port>
				<port id="1" precision="I32">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="4" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="27" name="Multiply_10566" type="Subgraph">
			<data execOrder="27" execTimeMcs="1" originalLayersNames="Multiply_10566" outputLayouts="abc" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="28" name="node_matmul_1" type="Subgraph">
			<data execOrder="28" execTimeMcs="150" originalLayersNames="node_mul,node_softmax,node_matmul_1," outputLayouts="abc" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="29" name="node_add" type="Subgraph">
			<data execOrder="29" execTimeMcs="1" originalLayersNames="node_add" outputLayouts="abc" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="30" name="val_23" type="Const">
			<data execOrder="30" execTimeMcs="not_executed" originalLayersNames="val_23" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>32</dim>
					<dim>64</dim>
				</port>
			</output>
		</layer>
		<layer id="31" name="Constant_12457" type="Const">
			<data execOrder="31" execTimeMcs="not_executed" originalLayersNames="Constant_12457" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="32" name="node_MatMul_21/transpose_b" type="Transpose">
			<data execOrder="32" execTimeMcs="not_executed" originalLayersNames="node_MatMul_21/transpose_b" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>32</dim>
					<dim>64</dim>
				</port>
				<port id="1" precision="I32">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>64</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="33" name="Constant_12479" type="Const">
			<data execOrder="33" execTimeMcs="not_executed" originalLayersNames="Constant_12479" outputLayouts="a" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>64</dim>
				</port>
			</output>
		</layer>
		<layer id="34" name="node_linear_1" type="FullyConnected">
			<data execOrder="34" execTimeMcs="26" originalLayersNames="node_linear_1,node_gelu" outputLayouts="abc" outputPrecisions="f32" primitiveType="brgemm_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>64</dim>
					<dim>32</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>64</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>64</dim>
				</port>
			</output>
		</layer>
		<layer id="35" name="val_25" type="Const">
			<data execOrder="35" execTimeMcs="not_executed" originalLayersNames="val_25" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>64</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="36" name="Constant_12462" type="Const">
			<data execOrder="36" execTimeMcs="not_executed" originalLayersNames="Constant_12462" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="37" name="node_MatMul_23/transpose_b" type="Transpose">
			<data execOrder="37" execTimeMcs="not_executed" originalLayersNames="node_MatMul_23/transpose_b" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>64</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I32">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>32</dim>
					<dim>64</dim>
				</port>
			</output>
		</layer>
		<layer id="38" name="Constant_12484" type="Const">
			<data execOrder="38" execTimeMcs="not_executed" originalLayersNames="Constant_12484" outputLayouts="a" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="39" name="node_linear_2" type="FullyConnected">
			<data execOrder="39" execTimeMcs="15" originalLayersNames="node_linear_2" outputLayouts="abc" outputPrecisions="f32" primitiveType="gemm_mlas_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>64</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>32</dim>
					<dim>64</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="40" name="node_add_1" type="Subgraph">
			<data execOrder="40" execTimeMcs="2" originalLayersNames="node_add_1" outputLayouts="abc" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="41" name="Constant_10064" type="Const">
			<data execOrder="41" execTimeMcs="not_executed" originalLayersNames="Constant_10064" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>4</dim>
				</port>
			</output>
		</layer>
		<layer id="42" name="node_unsqueeze" type="Reshape">
			<data execOrder="42" execTimeMcs="not_executed" originalLayersNames="node_unsqueeze" outputLayouts="abcd" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I32">
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="43" name="Constant_10350" type="Const">
			<data execOrder="43" execTimeMcs="not_executed" originalLayersNames="Constant_10350" outputLayouts="abcd" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>1</dim>
					<dim>256</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="44" name="node_pow_1" type="Subgraph">
			<data execOrder="44" execTimeMcs="729" originalLayersNames="node_sub,node_pow_1" outputLayouts="abcd" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>1</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>1</dim>
					<dim>256</dim>
					<dim>32</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>256</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="45" name="val_29" type="Const">
			<data execOrder="45" execTimeMcs="not_executed" originalLayersNames="val_29" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="46" name="node_sum_1" type="Reduce">
			<data execOrder="46" execTimeMcs="711" originalLayersNames="node_sum_1,node_neg" outputLayouts="abc" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>256</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I32">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>256</dim>
				</port>
			</output>
		</layer>
		<layer id="47" name="node_softmax_1" type="Softmax">
			<data execOrder="47" execTimeMcs="31" originalLayersNames="node_softmax_1" outputLayouts="abc" outputPrecisions="f32" primitiveType="jit_avx512_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>256</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>256</dim>
				</port>
			</output>
		</layer>
		<layer id="48" name="quantizer.codebook.weight" type="Const">
			<data execOrder="48" execTimeMcs="not_executed" originalLayersNames="quantizer.codebook.weight" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<output>
				<port id="0" precision="FP32">
					<dim>256</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="49" name="Constant_12467" type="Const">
			<data execOrder="49" execTimeMcs="not_executed" originalLayersNames="Constant_12467" outputLayouts="a" outputPrecisions="i32" primitiveType="unknown_i32" runtimePrecision="i32" />
			<output>
				<port id="0" precision="I32">
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="50" name="matmul_2/transpose_b" type="Transpose">
			<data execOrder="50" execTimeMcs="not_executed" originalLayersNames="matmul_2/transpose_b" outputLayouts="ab" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>256</dim>
					<dim>32</dim>
				</port>
				<port id="1" precision="I32">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32">
					<dim>32</dim>
					<dim>256</dim>
				</port>
			</output>
		</layer>
		<layer id="51" name="Constant_12469" type="Const">
			<data execOrder="51" execTimeMcs="not_executed" originalLayersNames="Constant_12469" outputLayouts="a" outputPrecisions="dynamic" primitiveType="unknown_dynamic" runtimePrecision="dynamic" />
			<output>
				<port id="0" precision="UNSPECIFIED">
					<dim>0</dim>
				</port>
			</output>
		</layer>
		<layer id="52" name="matmul_2" type="FullyConnected">
			<data execOrder="52" execTimeMcs="37" originalLayersNames="matmul_2" outputLayouts="abc" outputPrecisions="f32" primitiveType="gemm_mlas_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>256</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>32</dim>
					<dim>256</dim>
				</port>
				<port id="2" precision="UNSPECIFIED">
					<dim>0</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</output>
		</layer>
		<layer id="53" name="matmul_2/sink_port_0" type="Output">
			<data execOrder="53" execTimeMcs="not_executed" originalLayersNames="matmul_2/sink_port_0" outputLayouts="undef" outputPrecisions="f32" primitiveType="unknown_f32" runtimePrecision="f32" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>400</dim>
					<dim>32</dim>
				</port>
			</input>
		</layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="1" to-port="0" />
		<edge from-layer="1" from-port="1" to-layer="6" to-port="0" />
		<edge from-layer="2" from-port="0" to-layer="6" to-port="1" />
		<edge from-layer="3" from-port="0" to-layer="5" to-port="0" />
		<edge from-layer="4" from-port="0" to-layer="5" to-port="1" />
		<edge from-layer="5" from-port="2" to-layer="6" to-port="2" />
		<edge from-layer="6" from-port="3" to-layer="7" to-port="0" />
		<edge from-layer="7" from-port="1" to-layer="12" to-port="0" />
		<edge from-layer="8" from-port="0" to-layer="12" to-port="1" />
		<edge from-layer="9" from-port="0" to-layer="11" to-port="0" />
		<edge from-layer="10" from-port="0" to-layer="11" to-port="1" />
		<edge from-layer="11" from-port="2" to-layer="12" to-port="2" />
		<edge from-layer="12" from-port="3" to-layer="13" to-port="0" />
		<edge from-layer="13" from-port="1" to-layer="15" to-port="0" />
		<edge from-layer="14" from-port="0" to-layer="15" to-port="1" />
		<edge from-layer="15" from-port="2" to-layer="17" to-port="0" />
		<edge from-layer="16" from-port="0" to-layer="17" to-port="1" />
		<edge from-layer="17" from-port="2" to-layer="19" to-port="0" />
		<edge from-layer="17" from-port="2" to-layer="29" to-port="0" />
		<edge from-layer="18" from-port="0" to-layer="19" to-port="1" />
		<edge from-layer="19" from-port="2" to-layer="24" to-port="0" />
		<edge from-layer="20" from-port="0" to-layer="22" to-port="0" />
		<edge from-layer="21" from-port="0" to-layer="22" to-port="1" />
		<edge from-layer="22" from-port="2" to-layer="24" to-port="1" />
		<edge from-layer="23" from-port="0" to-layer="24" to-port="2" />
		<edge from-layer="24" from-port="3" to-layer="26" to-port="0" />
		<edge from-layer="25" from-port="0" to-layer="26" to-port="1" />
		<edge from-layer="26" from-port="3" to-layer="27" to-port="0" />
		<edge from-layer="26" from-port="2" to-layer="28" to-port="0" />
		<edge from-layer="26" from-port="4" to-layer="28" to-port="2" />
		<edge from-layer="27" from-port="1" to-layer="28" to-port="1" />
		<edge from-layer="28" from-port="3" to-layer="29" to-port="1" />
		<edge from-layer="29" from-port="2" to-layer="34" to-port="0" />
		<edge from-layer="29" from-port="2" to-layer="40" to-port="0" />
		<edge from-layer="30" from-port="0" to-layer="32" to-port="0" />
		<edge from-layer="31" from-port="0" to-layer="32" to-port="1" />
		<edge from-layer="32" from-port="2" to-layer="34" to-port="1" />
		<edge from-layer="33" from-port="0" to-layer="34" to-port="2" />
		<edge from-layer="34" from-port="3" to-layer="39" to-port="0" />
		<edge from-layer="35" from-port="0" to-layer="37" to-port="0" />
		<edge from-layer="36" from-port="0" to-layer="37" to-port="1" />
		<edge from-layer="37" from-port="2" to-layer="39" to-port="1" />
		<edge from-layer="38" from-port="0" to-layer="39" to-port="2" />
		<edge from-layer="39" from-port="3" to-layer="40" to-port="1" />
		<edge from-layer="40" from-port="2" to-layer="42" to-port="0" />
		<edge from-layer="41" from-port="0" to-layer="42" to-port="1" />
		<edge from-layer="42" from-port="2" to-layer="44" to-port="0" />
		<edge from-layer="43" from-port="0" to-layer="44" to-port="1" />
		<edge from-layer="44" from-port="2" to-layer="46" to-port="0" />
		<edge from-layer="45" from-port="0" to-layer="46" to-port="1" />
		<edge from-layer="46" from-port="2" to-layer="47" to-port="0" />
		<edge from-layer="47" from-port="1" to-layer="52" to-port="0" />
		<edge from-layer="48" from-port="0" to-layer="50" to-port="0" />
		<edge from-layer="49" from-port="0" to-layer="50" to-port="1" />
		<edge from-layer="50" from-port="2" to-layer="52" to-port="1" />
		<edge from-layer="51" from-port="0" to-layer="52" to-port="2" />
		<edge from-layer="52" from-port="3" to-layer="53" to-port="0" />
	</edges>
	<rt_info />
</net>
