// Usage: java -cp weka.jar TimeJ48.java TABLE.arff REPEATS [J48's options]
// Prints the leaves, the nodes and the best time of a fit. The table is read before the clock
// starts, and the best of several fits leaves out Java's warming up.
import java.io.FileReader;
import java.util.Arrays;
import weka.classifiers.trees.J48;
import weka.core.Instances;

public class TimeJ48 {
    public static void main(String[] arguments) throws Exception {
        Instances table = new Instances(new FileReader(arguments[0]));
        table.setClassIndex(table.numAttributes() - 1);
        J48 tree = new J48();
        tree.setOptions(Arrays.copyOfRange(arguments, 2, arguments.length));
        long best = Long.MAX_VALUE;
        for (int i = 0; i < Integer.parseInt(arguments[1]); i++) {
            long start = System.nanoTime();
            tree.buildClassifier(table);
            best = Math.min(best, System.nanoTime() - start);
        }
        System.out.println(tree.measureNumLeaves() + " " + tree.measureTreeSize() + " " + best / 1e9);
    }
}
