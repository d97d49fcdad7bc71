import java.util.Scanner;
import javax.tools.ToolProvider;

/** Recompile ARGUMENTS: runs javac in this process for each line of input, as a build daemon does. */
public class Recompile {
    public static void main(String[] arguments) {
        for (Scanner in = new Scanner(System.in); in.hasNextLine(); in.nextLine()) {
            System.out.println(ToolProvider.getSystemJavaCompiler().run(null, System.err, null, arguments));
        }
    }
}
